"""Loss terms, free of Lightning."""
