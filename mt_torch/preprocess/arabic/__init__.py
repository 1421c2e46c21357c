"""Arabic: the grammar of clitics, and two ways to choose among the readings of a word."""
