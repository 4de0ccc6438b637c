"""PTX text as a tree."""
