//! Nodes on paper.
