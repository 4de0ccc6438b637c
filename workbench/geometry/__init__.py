"""The five subjects as small immutable models, vectorised over NumPy arrays."""
