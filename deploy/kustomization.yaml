# kubernetes.yaml as three replicas on PostgreSQL: kubectl apply --kustomize .
# docs/replicas.md makes the secret that is named here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [kubernetes.yaml, disruption-budget.yaml]
patches:
  - target: {kind: StatefulSet, name: sint}
    patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: sint}
      spec:
        replicas: 3
        serviceName: null
        volumeClaimTemplates: null
        template:
          spec:
            topologySpreadConstraints:
              - topologyKey: kubernetes.io/hostname
                maxSkew: 1
                whenUnsatisfiable: ScheduleAnyway
                labelSelector:
                  matchLabels: {app: sint}
            containers:
              - name: sint
                env:
                  - name: SINT_STORE__URL
                    valueFrom:
                      secretKeyRef: {name: sint-database, key: url}
                  - {name: SINT_STORE__PASSWORD__FILE, value: /run/database/password}
                volumeMounts:
                  - {name: database, mountPath: /run/database, readOnly: true}
            volumes:
              - name: database
                secret: {secretName: sint-database, defaultMode: 0440}
              # It outlives a crash of the container, so the next one ships what that left of the ledger.
              - name: state
                emptyDir: {}

  # Unlike a StatefulSet, a Deployment replaces the pod of a node that has stopped answering.
  - target: {kind: StatefulSet, name: sint}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: Deployment}

  # A client before 2026-07-28 has a session in one replica. Newer ones do not need this.
  - patch: |
      apiVersion: v1
      kind: Service
      metadata: {name: sint, namespace: sint}
      spec:
        sessionAffinity: ClientIP

  # This binds your server too, which shares the pod. Add what it reaches, your webhooks and your sign-in provider.
  - patch: |
      apiVersion: networking.k8s.io/v1
      kind: NetworkPolicy
      metadata: {name: sint, namespace: sint}
      spec:
        policyTypes: [Ingress, Egress]
        egress:
          # Give this label to the database's namespace. For one outside the cluster, put an `ipBlock` here.
          - to:
              - namespaceSelector:
                  matchLabels: {sint-database: "true"}
            ports:
              - {port: 5432}
          - to:
              - namespaceSelector:
                  matchLabels: {kubernetes.io/metadata.name: kube-system}
                podSelector:
                  matchLabels: {k8s-app: kube-dns}
            ports:
              - {port: 53, protocol: UDP}
              - {port: 53, protocol: TCP}
