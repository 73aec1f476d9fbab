apiVersion: v1
kind: Node
metadata:
  name: reserved
  labels: {example.com/price: "10"}
status: {capacity: {pods: 2}}
---
apiVersion: v1
kind: Node
metadata:
  name: spot
  labels: {example.com/price: "3"}
status: {capacity: {pods: 2}}
