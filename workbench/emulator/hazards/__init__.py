"""The checks that lockstep execution would otherwise hide, and their reports."""
