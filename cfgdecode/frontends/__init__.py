"""Source in, the one grammar form (`cfgdecode.ir`) out."""
