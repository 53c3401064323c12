#!/bin/sh
# Unpacks the peers into ./installed, and changes nothing else. It needs npm and Debian's apt.
set -eu
mkdir -p "$(dirname "$0")/installed"
cd "$(dirname "$0")/installed"
# One of Restate's dependencies has an install script that reports home.
npm install --prefix . --ignore-scripts --no-package-lock --no-audit --no-fund \
  workerd@1 @restatedev/restate-server@1.8
apt-get download etcd-server
dpkg-deb --extract etcd-server_*.deb etcd
touch done
