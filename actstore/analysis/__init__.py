"""Claims from numbers: effects, verdicts, RSA and CKA. Nothing here knows a paper; studies declare what is theirs."""
