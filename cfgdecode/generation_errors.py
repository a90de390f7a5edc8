from cfgdecode.errors import OutputError as OutputError
