"""Adapters for programs that run their own decoding loop and ask us for masks. The masks are made in lower layers."""
