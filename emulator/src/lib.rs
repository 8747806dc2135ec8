//! Executes GPU machine code without a GPU.
