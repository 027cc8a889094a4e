"""The programs that the deployment tests and the cluster benchmark run, from conda-forge."""

from replayforge.service.host import conda_forge

_PACKAGES = {
    "bwrap": ("bubblewrap", "0.11.1"),
    "docker-compose": ("docker-compose", "5.5.1"),
    "etcd": ("etcd", "3.4.16"),
    "helm": ("kubernetes-helm", "4.2.0"),
    "kubectl": ("kubernetes-client", "1.34.3"),
    "kube-apiserver": ("kubernetes-server", "1.34.3"),
    "kube-controller-manager": ("kubernetes-server", "1.34.3"),
    "kube-scheduler": ("kubernetes-server", "1.34.3"),
}


def program(name):
    package, version = _PACKAGES[name]
    return conda_forge.install(f"{package}-{version}", [f"{package} =={version}"]) / "bin" / name


def install_all():
    for name in _PACKAGES:
        program(name)
