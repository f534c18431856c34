"""The ``skelarm-recording`` command, one module per verb."""
