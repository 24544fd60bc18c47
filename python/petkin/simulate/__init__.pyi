from .scanner import add_noise as add_noise
