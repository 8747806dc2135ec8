//! AMD GPU instruction sets, devices and code objects.
