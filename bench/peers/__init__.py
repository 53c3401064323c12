"""shoal beside etcd, workerd and Restate."""
