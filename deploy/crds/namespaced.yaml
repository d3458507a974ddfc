# Written by `npm run generate` from the schemas in api/. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: computecontracts.socialweb.computer
spec:
  group: socialweb.computer
  names:
    kind: ComputeContract
    listKind: ComputeContractList
    plural: computecontracts
    singular: computecontract
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Contract
          type: string
          jsonPath: .status.contract.phase
        - name: Winner
          type: string
          jsonPath: .status.contract.winner.did
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A request for compute, and the agreement that it led to.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                vmName:
                  type: string
                computeKind:
                  description: "Known values: vm, deno."
                  type: string
                cpus:
                  type: integer
                  format: int64
                mem:
                  description: A quantity, such as 2Gi.
                  type: string
                ownerDid:
                  type: string
                userData:
                  type: string
                bidderDids:
                  type: array
                  items:
                    type: string
                denyBidderDids:
                  type: array
                  items:
                    type: string
                sshAuthorizedKeys:
                  type: array
                  items:
                    type: string
                release:
                  type: boolean
                releaseRequestedAt:
                  type: string
                ttlSecondsAfterFinished:
                  type: integer
                  format: int64
                tunnels:
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      tag:
                        type: string
                      port:
                        type: integer
                        format: int64
                      transport:
                        description: "Known values: opentunnel, webrtc."
                        type: string
                      server:
                        type: string
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                observedGeneration:
                  type: integer
                  format: int64
                phase:
                  description: "Known values: Pending, Requesting, Held, Releasing, Released, Failed."
                  type: string
                message:
                  type: string
                conditions:
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                        format: int64
                      lastTransitionTime:
                        type: string
                contract:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    phase:
                      description: "Known values: requested, rfp_submitted, winner_selected, accepted, receipt, network, released."
                      type: string
                    outcome:
                      description: "Known values: no_bids, bids_denied, policy_rejected, returned, receipt_invalid, network_timeout,
                        complete."
                      type: string
                    winner:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        did:
                          type: string
                    accept:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        uri:
                          type: string
                        cid:
                          type: string
                    receipt:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        uri:
                          type: string
                        cid:
                          type: string
                    vmAddress:
                      type: string
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: contractevents.socialweb.computer
spec:
  group: socialweb.computer
  names:
    kind: ContractEvent
    listKind: ContractEventList
    plural: contractevents
    singular: contractevent
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Contract
          type: string
          jsonPath: .spec.contractRef.name
        - name: Direction
          type: string
          jsonPath: .spec.direction
        - name: NSID
          type: string
          jsonPath: .spec.nsid
        - name: Tag
          type: string
          jsonPath: .spec.tag
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          description: A message to or from the machine of a ComputeContract.
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                contractRef:
                  description: The ComputeContract, in the same workspace, that this event belongs to.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                nsid:
                  description: The event's type, such as com.publicdomainrelay.temp.compute.events.guest.publicKey.
                  type: string
                direction:
                  description: outbound (also when absent) or inbound.
                  type: string
                kind:
                  description: "Known values: age-x25519, offer, answer."
                  type: string
                tag:
                  description: The tunnel that this event is about.
                  type: string
                key:
                  description: A public key.
                  type: string
                ciphertext:
                  description: An age-armoured payload.
                  type: string
                recipientRef:
                  description: The event that holds the recipient's key.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                inReplyTo:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    uri:
                      type: string
                    cid:
                      type: string
                r2Start:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                observedGeneration:
                  type: integer
                  format: int64
                phase:
                  description: "Known values: Pending, Published, Submitted, Received, Failed."
                  type: string
                message:
                  type: string
                record:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    uri:
                      type: string
                    cid:
                      type: string
                event:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    uri:
                      type: string
                    cid:
                      type: string
                submit:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    endpoint:
                      type: string
                    attempts:
                      type: integer
                      format: int64
                    lastAttemptAt:
                      type: string
                    submittedAt:
                      type: string
                    lastError:
                      type: string
                conditions:
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                        format: int64
                      lastTransitionTime:
                        type: string
