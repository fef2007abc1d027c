apiVersion: v2
name: nownext
description: Next-item recommendations that know what time it is
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.27.0-0"
