"""The pages, API operations and commands for leads, venues, the market and calibration."""
