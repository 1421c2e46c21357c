"""The CKY decoder for bracketing transduction grammars (I2R 2.2)."""
