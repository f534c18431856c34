"""Many runs at once: their metrics, tables, figures and gates."""
