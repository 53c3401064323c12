using Workerd = import "/workerd/workerd.capnp";

const config :Workerd.Config = (
  services = [
    (name = "main", worker = (
      modules = [(name = "worker.js", esModule = embed "worker.js")],
      compatibilityDate = "2025-01-01",
      durableObjectNamespaces = [(className = "Counts", uniqueKey = "counts", enableSql = true)],
      durableObjectStorage = (localDisk = "disk"),
      bindings = [(name = "counts", durableObjectNamespace = "Counts")],
    )),
    (name = "disk", disk = (writable = true)),
  ],
  sockets = [(name = "http", http = (), service = "main")],
);
