"""One module per command that runs on Ray. Nothing else imports Ray."""
