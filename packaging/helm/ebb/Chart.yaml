apiVersion: v2
name: ebb
description: An autoscaler for the Dask clusters in some namespaces
version: 0.4.0
appVersion: 0.4.0
