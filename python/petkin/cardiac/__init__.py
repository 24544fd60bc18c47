"""Myocardial blood flow."""
