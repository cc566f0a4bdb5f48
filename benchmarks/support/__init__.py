"""Servers, simulations and measuring tools, which the benchmarks and the tests share."""
