"""Small recursive networks that reason in a hidden state, and learn when to stop: TRM and HRM."""
