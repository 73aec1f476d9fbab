//! The store's interface over a real Kubernetes.
