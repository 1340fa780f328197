"""TOSA against its specification."""
