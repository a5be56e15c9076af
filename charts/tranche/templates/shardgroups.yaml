# Generated from crds/shard-group.ts by `npx vitest run crds --update`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shardgroups.tranche.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: tranche.dev
  scope: Namespaced
  names:
    kind: ShardGroup
    plural: shardgroups
    singular: shardgroup
    shortNames:
      - sg
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Shards
          type: integer
          jsonPath: .status.shards
        - name: Routers
          type: integer
          jsonPath: .status.readyRouters
        - name: Redundancy
          type: integer
          jsonPath: .spec.computeRedundancy
        - name: ACU
          type: number
          jsonPath: .status.allocatedACU
        - name: MaxACU
          type: integer
          jsonPath: .spec.maxACU
        - name: Endpoint
          type: string
          jsonPath: .status.endpoint
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: Many PostgreSQL servers that behave as one, behind one endpoint.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
              properties:
                name:
                  type: string
                  x-kubernetes-validations:
                    - rule: self.matches(r'^[a-z]([-a-z0-9]{0,37}[a-z0-9])?$')
                      message: must be at most 39 lower-case letters, digits and hyphens, start with a letter and not end with a hyphen,
                        because the group's Services and Pods are named after it
            spec:
              type: object
              description: What the group should be.
              required:
                - maxACU
              properties:
                maxACU:
                  type: integer
                  description: The budget for all routers and shard primaries together. One ACU is 2 GiB of memory and a quarter of a
                    core. Each standby matches its primary, on top of the budget.
                  minimum: 2
                  maximum: 6144
                minACU:
                  type: integer
                  description: The least capacity that routers and shard primaries hold together. At most maxACU.
                  minimum: 1
                  maximum: 6144
                computeRedundancy:
                  type: integer
                  description: How many standbys each shard has, each in another zone.
                  minimum: 0
                  maximum: 2
                  default: 0
                shards:
                  type: integer
                  description: How many shards the group starts with; by default 2 to 16, by maxACU. It cannot change.
                  minimum: 1
                  maximum: 256
                routers:
                  type: integer
                  description: How many routers the group starts with; by default 2 to 8, by maxACU.
                  minimum: 1
                  maximum: 64
                storage:
                  type: object
                  description: The volume that each primary and each standby has.
                  default: {}
                  properties:
                    size:
                      type: string
                      description: The size of each member's volume, such as 50Gi. It can be raised if the class allows expansion.
                      default: 10Gi
                      maxLength: 16
                      x-kubernetes-validations:
                        - rule: self.matches(r'^[1-9][0-9]{0,5}([.][0-9]{1,3})?[GT]i?$|^[1-9][0-9]{3,8}Mi?$')
                          message: must be 1G or more, with one of the units Mi, Gi, Ti, M, G and T, as in 50Gi
                        - rule: "!isQuantity(self) || quantity(self).compareTo(quantity(oldSelf)) >= 0"
                          message: cannot be lowered, because volumes do not shrink
                    className:
                      type: string
                      description: The StorageClass of the volumes; by default, the cluster's default class. It cannot change.
                      maxLength: 253
                      x-kubernetes-validations:
                        - rule: self.matches(r'^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                          message: must be the name of a StorageClass
                  x-kubernetes-validations:
                    - rule: "has(self.className) ? has(oldSelf.className) && self.className == oldSelf.className : !has(oldSelf.className)"
                      message: "cannot change once the group exists: a volume keeps its class"
                      fieldPath: .className
                image:
                  type: string
                  description: The Tranche image that routers and shards run; by default, the operator's.
                  maxLength: 512
                  x-kubernetes-validations:
                    - rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9._:/@]*$')
                      message: must be an image reference, as in example.com/tranche:1
                parameters:
                  type: object
                  description: PostgreSQL parameters for every shard. A value is a whole number or a string, so quote "on", "off" and
                    "1.1". Parameters that Tranche sets itself are refused.
                  default: {}
                  maxProperties: 128
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    maxLength: 1024
                    x-kubernetes-validations:
                      - rule: type(self) == int || self.matches(r'^[^\x00\n\r]*$')
                        message: must be one line
                  x-kubernetes-validations:
                    - rule: "!self.exists(key, !key.matches(r'^[A-Za-z_][A-Za-z0-9_]*([.][A-Za-z_][A-Za-z0-9_]*)*$'))"
                      message: is not the name of a PostgreSQL parameter
                      messageExpression: "'%s is not the name of a PostgreSQL parameter'.format([self.filter(key,
                        !key.matches(r'^[A-Za-z_][A-Za-z0-9_]*([.][A-Za-z_][A-Za-z0-9_]*)*$'))[0]])"
                    - rule: "!self.exists(key,
                        key.matches(r'(?i)^(allow_alter_system|cluster_name|config_file|data_directory|external_pid_fil\
                        e|hba_file|ident_file|include|include_dir|include_if_exists|listen_addresses|log_destination|lo\
                        gging_collector|password_encryption|port|data_sync_retry|fsync|full_page_writes|restart_after_c\
                        rash|synchronous_commit|synchronous_standby_names|hot_standby|max_prepared_transactions|max_rep\
                        lication_slots|max_slot_wal_keep_size|max_wal_senders|primary_conninfo|primary_slot_name|promot\
                        e_trigger_file|restore_command|session_replication_role|wal_level|wal_log_hints|standard_confor\
                        ming_strings|archive_.*|recovery_.*|ssl.*|unix_socket_.*|tranche[.].*)$'))"
                      message: is set by Tranche and cannot be changed
                      messageExpression: "'%s is set by Tranche and cannot be changed'.format([self.filter(key,
                        key.matches(r'(?i)^(allow_alter_system|cluster_name|config_file|data_directory|external_pid_fil\
                        e|hba_file|ident_file|include|include_dir|include_if_exists|listen_addresses|log_destination|lo\
                        gging_collector|password_encryption|port|data_sync_retry|fsync|full_page_writes|restart_after_c\
                        rash|synchronous_commit|synchronous_standby_names|hot_standby|max_prepared_transactions|max_rep\
                        lication_slots|max_slot_wal_keep_size|max_wal_senders|primary_conninfo|primary_slot_name|promot\
                        e_trigger_file|restore_command|session_replication_role|wal_level|wal_log_hints|standard_confor\
                        ming_strings|archive_.*|recovery_.*|ssl.*|unix_socket_.*|tranche[.].*)$'))[0]])"
                serviceType:
                  type: string
                  enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                  description: The type of the Service that clients connect to.
                  default: ClusterIP
                nodeSelector:
                  type: object
                  description: Labels that a node must have to run routers and shards.
                  default: {}
                  maxProperties: 32
                  additionalProperties:
                    type: string
                    maxLength: 63
                    x-kubernetes-validations:
                      - rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                        message: must be letters and digits, with hyphens, underscores and dots only between them
                  x-kubernetes-validations:
                    - rule: "!self.exists(key,
                        !key.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z\
                        0-9])?$'))"
                      message: is not the name of a label
                      messageExpression: "'%s is not the name of a label'.format([self.filter(key,
                        !key.matches(r'^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z\
                        0-9])?$'))[0]])"
                tolerations:
                  type: array
                  description: Taints that routers and shards tolerate, as in a Pod.
                  default: []
                  maxItems: 32
                  items:
                    type: object
                    properties:
                      key:
                        type: string
                        description: The taint's key; empty for every key.
                        maxLength: 317
                        x-kubernetes-validations:
                          - rule: self.matches(r'^(([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                            message: must be a name, as in example.com/database
                      operator:
                        type: string
                        enum:
                          - Equal
                          - Exists
                        description: Whether the value must match; Equal if unset.
                      value:
                        type: string
                        description: The taint's value.
                        maxLength: 63
                        x-kubernetes-validations:
                          - rule: self.matches(r'^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$')
                            message: must be letters and digits, with hyphens, underscores and dots only between them
                      effect:
                        type: string
                        enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                        description: The taint's effect; any if unset.
                      tolerationSeconds:
                        type: integer
                        description: How long a NoExecute taint is tolerated.
                    x-kubernetes-validations:
                      - rule: has(self.key) && self.key != '' || has(self.operator) && self.operator == 'Exists'
                        message: needs a key, unless its operator is Exists
                      - rule: "!has(self.value) || self.value == '' || !has(self.operator) || self.operator != 'Exists'"
                        message: cannot have a value when its operator is Exists
                      - rule: "!has(self.tolerationSeconds) || has(self.effect) && self.effect == 'NoExecute'"
                        message: can have tolerationSeconds only when its effect is NoExecute
                deletionPolicy:
                  type: string
                  enum:
                    - Retain
                    - Delete
                  description: What deleting the group does to its volumes and credentials. Retain keeps them, and a group of the same
                    name takes them up again. Delete destroys the data.
                  default: Retain
              x-kubernetes-validations:
                - rule: "!has(self.minACU) || self.minACU <= self.maxACU"
                  message: must not be more than maxACU
                  fieldPath: .minACU
                - rule: "(has(self.shards) ? self.shards : (self.maxACU <= 400 ? 4 : self.maxACU > 2300 ? 24 : (self.maxACU + 99) / 100) *
                    2 / 3) + (has(self.routers) ? self.routers : ((self.maxACU <= 400 ? 4 : self.maxACU > 2300 ? 24 :
                    (self.maxACU + 99) / 100) + 2) / 3) <= self.maxACU * 2"
                  message: "is too small: each shard and each router needs 0.5 ACU; raise it, or lower shards or routers"
                  fieldPath: .maxACU
                - rule: "has(self.shards) ? has(oldSelf.shards) && self.shards == oldSelf.shards : !has(oldSelf.shards)"
                  message: "cannot change once the group exists: it is only the number that the group starts with"
                  fieldPath: .shards
            status:
              type: object
              description: What the operator last saw.
              required:
                - conditions
              properties:
                observedGeneration:
                  type: integer
                  description: The generation that this status describes.
                conditions:
                  type: array
                  description: The standard conditions. Wait for Ready before connecting.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                        description: What the condition is about.
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        description: Whether it holds.
                      reason:
                        type: string
                        description: Why, in one word.
                      message:
                        type: string
                        description: Why, in a sentence.
                      lastTransitionTime:
                        type: string
                        description: When its status last changed.
                        format: date-time
                      observedGeneration:
                        type: integer
                        description: The generation that it was judged for.
                endpoint:
                  type: string
                  description: The host and port that clients connect to.
                allocatedACU:
                  type: number
                  description: What routers and shard primaries hold of the budget.
                shards:
                  type: integer
                  description: How many shards the group has.
                routers:
                  type: integer
                  description: How many routers the group should have.
                readyRouters:
                  type: integer
                  description: How many routers take connections.
                members:
                  type: array
                  description: Every shard's primary and standbys.
                  items:
                    type: object
                    required:
                      - name
                      - shard
                      - role
                      - ready
                    properties:
                      name:
                        type: string
                        description: The member's name. Its Pod and claim have the group's name before it.
                      shard:
                        type: integer
                        description: The shard that it belongs to.
                      role:
                        type: string
                        enum:
                          - primary
                          - standby
                        description: Its role in the shard.
                      zone:
                        type: string
                        description: The zone that it runs in.
                      ready:
                        type: boolean
                        description: Whether it serves, as a primary, or follows, as a standby.
