"""Operating a console: notices, health, alerts, mail deliveries, retention and backups."""
