//! What the layers cost beside tower.
