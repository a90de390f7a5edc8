"""Sets of characters, and Unicode's tables."""
