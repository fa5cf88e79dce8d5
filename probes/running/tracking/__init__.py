"""Copying runs to MLflow. Nothing else imports it."""
