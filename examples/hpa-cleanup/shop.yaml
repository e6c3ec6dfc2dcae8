# Three Canaries, one in each shard, and the Deployments that Flagger would run for them.
# The tour adds the -primary autoscalers as Flagger does, since their ownerReferences need the Canaries' uids.
apiVersion: v1
kind: Namespace
metadata: { name: shop }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: web
  namespace: shop
  labels: { sharding.fluxcd.io/shard: shard1 }
spec:
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: web }
  autoscalerRef: { apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, name: web }
  service: { port: 80 }
  analysis: { interval: 1m, threshold: 5, iterations: 10 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web-primary, namespace: shop }
spec:
  replicas: 4
  selector: { matchLabels: { app: web-primary } }
  template:
    metadata: { labels: { app: web-primary } }
    spec: { containers: [{ name: web, image: registry.example.com/web }] }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: cart
  namespace: shop
  labels: { sharding.fluxcd.io/shard: shard2 }
spec:
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: cart }
  autoscalerRef: { apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, name: cart }
  service: { port: 80 }
  analysis: { interval: 1m, threshold: 5, iterations: 10 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: cart-primary, namespace: shop }
spec:
  replicas: 2
  selector: { matchLabels: { app: cart-primary } }
  template:
    metadata: { labels: { app: cart-primary } }
    spec: { containers: [{ name: cart, image: registry.example.com/cart }] }
---
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: search
  namespace: shop
spec:
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: search }
  autoscalerRef: { apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, name: search }
  service: { port: 80 }
  analysis: { interval: 1m, threshold: 5, iterations: 10 }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: search-primary, namespace: shop }
spec:
  replicas: 3
  selector: { matchLabels: { app: search-primary } }
  template:
    metadata: { labels: { app: search-primary } }
    spec: { containers: [{ name: search, image: registry.example.com/search }] }
