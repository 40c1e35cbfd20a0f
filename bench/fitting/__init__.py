"""The parts of bench/fit."""
