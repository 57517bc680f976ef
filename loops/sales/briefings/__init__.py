"""The two Monday mails."""
