apiVersion: v2
name: tranche
description: Sharded PostgreSQL for Kubernetes, behind one endpoint
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [postgresql, sharding, operator]
