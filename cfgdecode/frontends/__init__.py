"""The front ends. Each turns one kind of source into the one grammar form, `cfgdecode.ir`."""
