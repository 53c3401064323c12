"""Stateful Python apps, sandboxed in WebAssembly and replicated on Ray."""
