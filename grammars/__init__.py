"""The bundled grammars, installed as `cfgdecode.grammars`."""
