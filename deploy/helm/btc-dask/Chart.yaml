apiVersion: v2
name: btc-dask
description: Keeps a btc-dask index in step with a bucket of photos, on a schedule.
type: application
version: 0.1.0
appVersion: 0.1.0
# A Job's successPolicy and backoffLimitPerIndex are on by default from 1.31.
kubeVersion: ">=1.31.0-0"
