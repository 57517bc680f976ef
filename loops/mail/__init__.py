"""Mail to teammates, and the record of whether it arrived."""
