//! What the shared back-end systems need to know about a target.
