//! A reverse proxy made of the five layers.

fn main() {}
