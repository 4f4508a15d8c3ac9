"""Keeping Alertmanager in step with the incidents on the alerts topic."""
