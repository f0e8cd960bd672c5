# An agent, sint and one HTTP server. docs/deploy.md makes the config maps and secrets that are named here.
#
# The containers of a pod share one network namespace, so an agent beside sint could reach all that sint can.
# sint is therefore the sidecar of the server, which listens on loopback, and the agent has a pod of its own.
apiVersion: v1
kind: Namespace
metadata:
  name: sint
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sint
  namespace: sint
spec:
  serviceName: sint
  # The store is SQLite, on this pod's volume.
  replicas: 1
  selector:
    matchLabels: {app: sint}
  template:
    metadata:
      labels: {app: sint}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than `limits.drain`.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # Your server. Listed here, it starts before sint and stops after sint has drained.
        - name: tools
          image: your-server:1
          restartPolicy: Always
          # Rename these to what it reads. It must listen on loopback alone.
          env:
            - {name: HOST, value: 127.0.0.1}
            - {name: PORT, value: "8000"}
          securityContext:
            runAsUser: 65533
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tools-tmp, mountPath: /tmp}
      containers:
        - name: sint
          image: sint:0.1.0
          env:
            - {name: SINT_PATHS__LOCKS, value: /etc/sint}
            - {name: SINT_PATHS__KEYS, value: /run/keys}
            - {name: SINT_MCP__TLS_CERT, value: /run/keys/tls.crt}
            - {name: SINT_MCP__TLS_KEY, value: /run/keys/tls.key}
            - {name: SINT_ADMIN__TLS_CERT, value: /run/keys/tls.crt}
            - {name: SINT_ADMIN__TLS_KEY, value: /run/keys/tls.key}
          ports:
            - {name: mcp, containerPort: 7467}
            - {name: admin, containerPort: 7468}
          startupProbe:
            httpGet: {scheme: HTTPS, port: mcp, path: /healthz}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {scheme: HTTPS, port: mcp, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {scheme: HTTPS, port: mcp, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/sint, readOnly: true}
            - {name: keys, mountPath: /run/keys, readOnly: true}
            - {name: state, mountPath: /var/lib/sint}
      volumes:
        - name: config
          configMap: {name: sint}
        - name: keys
          secret: {secretName: sint-keys, defaultMode: 0440}
        - name: tools-tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: sint
  namespace: sint
spec:
  selector: {app: sint}
  ports:
    - {name: mcp, port: 7467, targetPort: mcp}
    - {name: admin, port: 7468, targetPort: admin}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
  namespace: sint
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      # With a credential for the cluster it might read sint's keys, or enter the server's pod.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65531
        fsGroup: 65531
        seccompProfile: {type: RuntimeDefault}
      containers:
        # Your agent. Rename the variables to those that it reads.
        - name: agent
          image: your-agent:1
          env:
            - {name: MCP_URL, value: "https://sint:7467/mcp/tools"}
            - {name: MCP_TOKEN_FILE, value: /run/sint/token}
            - {name: MCP_CA_FILE, value: /run/sint/tls.crt}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: access, mountPath: /run/sint, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: access
          secret: {secretName: agent-access, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent
  namespace: sint
spec:
  podSelector:
    matchLabels: {app: agent}
  policyTypes: [Ingress, Egress]
  # Add the way to the agent's model here, and nothing that a server can reach.
  egress:
    - to:
        - podSelector:
            matchLabels: {app: sint}
      ports:
        - {port: 7467}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sint
  namespace: sint
spec:
  podSelector:
    matchLabels: {app: sint}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: agent}
      ports:
        - {port: 7467}
    # Give this label to the namespaces of your ingress and your Prometheus.
    - from:
        - namespaceSelector:
            matchLabels: {sint-admin: "true"}
      ports:
        - {port: 7468}
