# Written by `npm run generate` from the schemas in api/. Do not edit.
asyncapi: 3.0.0
info:
  title: contractbus subscriber
  version: v1
  description: In a token, each byte outside A-Za-z0-9_:/- is written %XX, in upper case. A subscriber repeats a watch
    request, as protocol.md says. A plain subscription to a state channel is a best-effort live tap; stream.md gives the
    steps that add replay and lose no deletion.
  license:
    name: Apache-2.0
defaultContentType: application/json
servers:
  local:
    host: 127.0.0.1:4222
    protocol: nats
    description: A nats-server with JetStream.
channels:
  watch-events:
    address: contractbus.watch.{workspace}.events
    description: An empty body is the same as {}.
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      watch:
        payload:
          $ref: ./schemas/watch.json
  source-watch-events:
    address: contractbus.sources.{source}.watch.events
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      source-watch:
        payload:
          $ref: ./schemas/source-watch.json
  watch-events-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      watch-events-reply:
        payload:
          $ref: ./schemas/watch-events-reply.json
  watch-contracts:
    address: contractbus.watch.{workspace}.contracts
    description: An empty body is the same as {}.
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      watch:
        payload:
          $ref: ./schemas/watch.json
  source-watch-contracts:
    address: contractbus.sources.{source}.watch.contracts
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      source-watch:
        payload:
          $ref: ./schemas/source-watch.json
  watch-contracts-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      watch-contracts-reply:
        payload:
          $ref: ./schemas/watch-contracts-reply.json
  watch-workers:
    address: contractbus.watch.{workspace}.workers
    description: An empty body is the same as {}.
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      watch:
        payload:
          $ref: ./schemas/watch.json
  source-watch-workers:
    address: contractbus.sources.{source}.watch.workers
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      source-watch:
        payload:
          $ref: ./schemas/source-watch.json
  watch-workers-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      watch-workers-reply:
        payload:
          $ref: ./schemas/watch-workers-reply.json
  watch-engines:
    address: contractbus.watch.{workspace}.engines
    description: An empty body is the same as {}.
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      watch:
        payload:
          $ref: ./schemas/watch.json
  source-watch-engines:
    address: contractbus.sources.{source}.watch.engines
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      source-watch:
        payload:
          $ref: ./schemas/source-watch.json
  watch-engines-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      watch-engines-reply:
        payload:
          $ref: ./schemas/watch-engines-reply.json
  watch-cache:
    address: contractbus.watch.{workspace}.cache
    description: An empty body is the same as {}.
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      watch:
        payload:
          $ref: ./schemas/watch.json
  source-watch-cache:
    address: contractbus.sources.{source}.watch.cache
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      source-watch:
        payload:
          $ref: ./schemas/source-watch.json
  watch-cache-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      watch-cache-reply:
        payload:
          $ref: ./schemas/watch-cache-reply.json
  watch-declared:
    address: contractbus.watch.{workspace}.{topic}
    description: An empty body is the same as {}.
    parameters:
      workspace:
        description: The workspace's name, as a token.
      topic:
        description: The declared topic's name.
    messages:
      watch:
        payload:
          $ref: ./schemas/watch.json
  source-watch-declared:
    address: contractbus.sources.{source}.watch.{topic}
    parameters:
      source:
        description: The source's name, as a token.
      topic:
        description: The declared topic's name.
    messages:
      source-watch:
        payload:
          $ref: ./schemas/source-watch.json
  watch-declared-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      watch-declared-reply:
        payload:
          $ref: ./schemas/watch-declared-reply.json
  work-events:
    address: contractbus.work.{workspace}.events
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      work:
        payload:
          $ref: ./schemas/work.json
  source-work-events:
    address: contractbus.sources.{source}.work.events
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      source-work:
        payload:
          $ref: ./schemas/source-work.json
  work-events-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      work-events-reply:
        payload:
          $ref: ./schemas/work-events-reply.json
  work-contracts:
    address: contractbus.work.{workspace}.contracts
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      work:
        payload:
          $ref: ./schemas/work.json
  source-work-contracts:
    address: contractbus.sources.{source}.work.contracts
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      source-work:
        payload:
          $ref: ./schemas/source-work.json
  work-contracts-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      work-contracts-reply:
        payload:
          $ref: ./schemas/work-contracts-reply.json
  work-workers:
    address: contractbus.work.{workspace}.workers
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      work:
        payload:
          $ref: ./schemas/work.json
  source-work-workers:
    address: contractbus.sources.{source}.work.workers
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      source-work:
        payload:
          $ref: ./schemas/source-work.json
  work-workers-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      work-workers-reply:
        payload:
          $ref: ./schemas/work-workers-reply.json
  work-engines:
    address: contractbus.work.{workspace}.engines
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      work:
        payload:
          $ref: ./schemas/work.json
  source-work-engines:
    address: contractbus.sources.{source}.work.engines
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      source-work:
        payload:
          $ref: ./schemas/source-work.json
  work-engines-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      work-engines-reply:
        payload:
          $ref: ./schemas/work-engines-reply.json
  work-cache:
    address: contractbus.work.{workspace}.cache
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      work:
        payload:
          $ref: ./schemas/work.json
  source-work-cache:
    address: contractbus.sources.{source}.work.cache
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      source-work:
        payload:
          $ref: ./schemas/source-work.json
  work-cache-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      work-cache-reply:
        payload:
          $ref: ./schemas/work-cache-reply.json
  work-declared:
    address: contractbus.work.{workspace}.{topic}
    parameters:
      workspace:
        description: The workspace's name, as a token.
      topic:
        description: The declared topic's name.
    messages:
      work:
        payload:
          $ref: ./schemas/work.json
  source-work-declared:
    address: contractbus.sources.{source}.work.{topic}
    parameters:
      source:
        description: The source's name, as a token.
      topic:
        description: The declared topic's name.
    messages:
      source-work:
        payload:
          $ref: ./schemas/source-work.json
  work-declared-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      work-declared-reply:
        payload:
          $ref: ./schemas/work-declared-reply.json
  forgotten:
    address: contractbus.forgotten.{workspace}.{topic}
    parameters:
      workspace:
        description: The workspace's name, as a token.
      topic:
        description: The name of a built-in or a declared topic.
    messages:
      forgotten:
        summary: The body is empty.
  events:
    address: contractbus.state.{workspace}.events.{contract}.{name}
    parameters:
      workspace:
        description: The workspace's name, as a token.
      contract:
        description: The contract's name as a token, or _ if the event names none.
      name:
        description: The record's name, as a token.
    messages:
      events:
        contentType: application/cloudevents+json
        headers:
          $ref: "#/components/schemas/state-headers"
        payload:
          $ref: ./schemas/events.json
  contracts:
    address: contractbus.state.{workspace}.contracts.{name}
    parameters:
      workspace:
        description: The workspace's name, as a token.
      name:
        description: The record's name, as a token.
    messages:
      contracts:
        contentType: application/cloudevents+json
        headers:
          $ref: "#/components/schemas/state-headers"
        payload:
          $ref: ./schemas/contracts.json
  workers:
    address: contractbus.state.{workspace}.workers.{name}
    parameters:
      workspace:
        description: The workspace's name, as a token.
      name:
        description: The record's name, as a token.
    messages:
      workers:
        contentType: application/cloudevents+json
        headers:
          $ref: "#/components/schemas/state-headers"
        payload:
          $ref: ./schemas/workers.json
  engines:
    address: contractbus.state.{workspace}.engines.{kind}.{name}
    parameters:
      workspace:
        description: The workspace's name, as a token.
      kind:
        description: The kind of engine.
        enum:
          - vllm
          - mooncake
      name:
        description: The record's name, as a token.
    messages:
      engines:
        contentType: application/cloudevents+json
        headers:
          $ref: "#/components/schemas/state-headers"
        payload:
          $ref: ./schemas/engines.json
  cache:
    address: contractbus.state.{workspace}.cache.{kind}.{name}
    parameters:
      workspace:
        description: The workspace's name, as a token.
      kind:
        description: The kind of object.
        enum:
          - index
          - backends
          - tenants
      name:
        description: The record's name, as a token.
    messages:
      cache:
        contentType: application/cloudevents+json
        headers:
          $ref: "#/components/schemas/state-headers"
        payload:
          $ref: ./schemas/cache.json
  declared:
    address: contractbus.state.{workspace}.{topic}.{name}
    parameters:
      workspace:
        description: The workspace's name, as a token.
      topic:
        description: The declared topic's name.
      name:
        description: The record's name, as a token.
    messages:
      declared:
        contentType: application/cloudevents+json
        headers:
          $ref: "#/components/schemas/state-headers"
        payload:
          $ref: ./schemas/declared.json
  status:
    address: contractbus.status.{workspace}.{topic}
    parameters:
      workspace:
        description: The workspace's name, as a token.
      topic:
        description: The name of a built-in or a declared topic.
    messages:
      status:
        summary: The body is empty.
        headers:
          $schema: http://json-schema.org/draft-07/schema#
          type: object
          properties:
            Contractbus-Filter:
              description: The filter subject of the subscriber's consumer.
              type: string
            Contractbus-Node:
              description: On a NATS cluster, the node that the consumer is on.
              type: string
            Contractbus-Turn:
              description: The subscriber is about to begin a replay.
              type: string
              const: wanted
  status-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      status-reply:
        headers:
          $ref: "#/components/schemas/status-headers"
        payload:
          $ref: ./schemas/status-reply.json
  scope:
    address: contractbus.sources.{source}.status.{topic}
    description: Without `workspaces` in its body, this is the status request for a whole source.
    parameters:
      source:
        description: The source's name, as a token.
      topic:
        description: The name of a built-in or a declared topic.
    messages:
      scope:
        payload:
          $ref: ./schemas/scope.json
  create:
    address: contractbus.api.{workspace}.events.create
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      create:
        headers:
          $ref: "#/components/schemas/command-headers"
        payload:
          $ref: ./schemas/command-create.json
  apply:
    address: contractbus.api.{workspace}.events.apply
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      apply:
        headers:
          $ref: "#/components/schemas/command-headers"
        payload:
          $ref: ./schemas/command-apply.json
  delete:
    address: contractbus.api.{workspace}.events.delete
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      delete:
        headers:
          $ref: "#/components/schemas/command-headers"
        payload:
          $ref: ./schemas/command-delete.json
  set-owner:
    address: contractbus.api.{workspace}.events.set-owner
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      set-owner:
        headers:
          $ref: "#/components/schemas/command-headers"
        payload:
          $ref: ./schemas/command-set-owner.json
  set-status:
    address: contractbus.api.{workspace}.events.set-status
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      set-status:
        headers:
          $ref: "#/components/schemas/command-headers"
        payload:
          $ref: ./schemas/command-set-status.json
  command-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      command-reply:
        payload:
          $ref: ./schemas/command-reply.json
  explain:
    address: contractbus.explain.{workspace}.{topic}
    parameters:
      workspace:
        description: The workspace's name, as a token.
      topic:
        description: The name of a built-in or a declared topic.
    messages:
      explain:
        payload:
          $ref: ./schemas/explain.json
  groups:
    address: contractbus.groups.{workspace}
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      groups:
        payload:
          $ref: ./schemas/groups.json
  source-groups:
    address: contractbus.sources.{source}.groups
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      groups:
        payload:
          $ref: ./schemas/groups.json
  topics:
    address: contractbus.topics.{workspace}
    parameters:
      workspace:
        description: The workspace's name, as a token.
    messages:
      topics:
        summary: The body is empty.
  source-topics:
    address: contractbus.sources.{source}.topics
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      topics:
        summary: The body is empty.
  report:
    address: contractbus.sources.{source}.report
    description: Any other body, or none, gets the whole report.
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      report:
        payload:
          $ref: ./schemas/report.json
  forget:
    address: contractbus.sources.{source}.forget
    parameters:
      source:
        description: The source's name, as a token.
    messages:
      forget:
        payload:
          $ref: ./schemas/forget.json
  scope-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      scope-reply:
        payload:
          $ref: ./schemas/scope-reply.json
  explain-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      explain-reply:
        payload:
          $ref: ./schemas/explain-reply.json
  groups-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      groups-reply:
        payload:
          $ref: ./schemas/groups-reply.json
  topics-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      topics-reply:
        payload:
          $ref: ./schemas/topics-reply.json
  report-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      report-reply:
        payload:
          $ref: ./schemas/report-reply.json
  forget-reply:
    address: null
    description: "The request's reply subject: one under _INBOX., or one that NATS makes for another account."
    messages:
      forget-reply:
        payload:
          $ref: ./schemas/forget-reply.json
operations:
  watch-events:
    action: send
    summary: "On a workspace's events: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/watch-events"
    reply:
      channel:
        $ref: "#/channels/watch-events-reply"
  source-watch-events:
    action: send
    summary: "For operators, on a source's events: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/source-watch-events"
    reply:
      channel:
        $ref: "#/channels/watch-events-reply"
  watch-contracts:
    action: send
    summary: "On a workspace's contracts: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/watch-contracts"
    reply:
      channel:
        $ref: "#/channels/watch-contracts-reply"
  source-watch-contracts:
    action: send
    summary: "For operators, on a source's contracts: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/source-watch-contracts"
    reply:
      channel:
        $ref: "#/channels/watch-contracts-reply"
  watch-workers:
    action: send
    summary: "On a workspace's workers: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/watch-workers"
    reply:
      channel:
        $ref: "#/channels/watch-workers-reply"
  source-watch-workers:
    action: send
    summary: "For operators, on a source's workers: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/source-watch-workers"
    reply:
      channel:
        $ref: "#/channels/watch-workers-reply"
  watch-engines:
    action: send
    summary: "On a workspace's engines: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/watch-engines"
    reply:
      channel:
        $ref: "#/channels/watch-engines-reply"
  source-watch-engines:
    action: send
    summary: "For operators, on a source's engines: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/source-watch-engines"
    reply:
      channel:
        $ref: "#/channels/watch-engines-reply"
  watch-cache:
    action: send
    summary: "On a workspace's cache: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/watch-cache"
    reply:
      channel:
        $ref: "#/channels/watch-cache-reply"
  source-watch-cache:
    action: send
    summary: "For operators, on a source's cache: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/source-watch-cache"
    reply:
      channel:
        $ref: "#/channels/watch-cache-reply"
  watch-declared:
    action: send
    summary: "On a workspace's declared: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/watch-declared"
    reply:
      channel:
        $ref: "#/channels/watch-declared-reply"
  source-watch-declared:
    action: send
    summary: "For operators, on a source's declared: asks what has changed since a cursor."
    channel:
      $ref: "#/channels/source-watch-declared"
    reply:
      channel:
        $ref: "#/channels/watch-declared-reply"
  work-events:
    action: send
    summary: "On a workspace's events: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/work-events"
    reply:
      channel:
        $ref: "#/channels/work-events-reply"
  source-work-events:
    action: send
    summary: "For operators, on a source's events: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/source-work-events"
    reply:
      channel:
        $ref: "#/channels/work-events-reply"
  work-contracts:
    action: send
    summary: "On a workspace's contracts: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/work-contracts"
    reply:
      channel:
        $ref: "#/channels/work-contracts-reply"
  source-work-contracts:
    action: send
    summary: "For operators, on a source's contracts: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/source-work-contracts"
    reply:
      channel:
        $ref: "#/channels/work-contracts-reply"
  work-workers:
    action: send
    summary: "On a workspace's workers: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/work-workers"
    reply:
      channel:
        $ref: "#/channels/work-workers-reply"
  source-work-workers:
    action: send
    summary: "For operators, on a source's workers: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/source-work-workers"
    reply:
      channel:
        $ref: "#/channels/work-workers-reply"
  work-engines:
    action: send
    summary: "On a workspace's engines: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/work-engines"
    reply:
      channel:
        $ref: "#/channels/work-engines-reply"
  source-work-engines:
    action: send
    summary: "For operators, on a source's engines: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/source-work-engines"
    reply:
      channel:
        $ref: "#/channels/work-engines-reply"
  work-cache:
    action: send
    summary: "On a workspace's cache: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/work-cache"
    reply:
      channel:
        $ref: "#/channels/work-cache-reply"
  source-work-cache:
    action: send
    summary: "For operators, on a source's cache: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/source-work-cache"
    reply:
      channel:
        $ref: "#/channels/work-cache-reply"
  work-declared:
    action: send
    summary: "On a workspace's declared: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/work-declared"
    reply:
      channel:
        $ref: "#/channels/work-declared-reply"
  source-work-declared:
    action: send
    summary: "For operators, on a source's declared: asks for a group's work, and reports what is finished."
    channel:
      $ref: "#/channels/source-work-declared"
    reply:
      channel:
        $ref: "#/channels/work-declared-reply"
  forgotten:
    action: receive
    summary: The records of a workspace that is no longer served have been removed.
    channel:
      $ref: "#/channels/forgotten"
  events:
    action: receive
    summary: Each ContractEvent, joined with the ComputeContract that it names.
    channel:
      $ref: "#/channels/events"
  contracts:
    action: receive
    summary: Each ComputeContract.
    channel:
      $ref: "#/channels/contracts"
  workers:
    action: receive
    summary: Each ready Dynamo worker, with all that it has registered.
    channel:
      $ref: "#/channels/workers"
  engines:
    action: receive
    summary: Each vLLM pod, and the Mooncake master.
    channel:
      $ref: "#/channels/engines"
  cache:
    action: receive
    summary: The status of inference-cache's index, backends and tenants.
    channel:
      $ref: "#/channels/cache"
  declared:
    action: receive
    summary: Each object of a declared topic's kind, with the objects that are joined to it.
    channel:
      $ref: "#/channels/declared"
  status:
    action: send
    summary: Asks whether the stream holds the topic's current state.
    channel:
      $ref: "#/channels/status"
    reply:
      channel:
        $ref: "#/channels/status-reply"
  scope:
    action: send
    summary: Asks which of some workspaces a source does not serve.
    channel:
      $ref: "#/channels/scope"
    reply:
      channel:
        $ref: "#/channels/scope-reply"
  create:
    action: send
    summary: Creates the event, unless its name is taken.
    channel:
      $ref: "#/channels/create"
    reply:
      channel:
        $ref: "#/channels/command-reply"
  apply:
    action: send
    summary: Creates the event, or replaces its spec and the labels and annotations that the bus set.
    channel:
      $ref: "#/channels/apply"
    reply:
      channel:
        $ref: "#/channels/command-reply"
  delete:
    action: send
    summary: Deletes the event. Succeeds if it is not there.
    channel:
      $ref: "#/channels/delete"
    reply:
      channel:
        $ref: "#/channels/command-reply"
  set-owner:
    action: send
    summary: Adds a contract to its owners.
    channel:
      $ref: "#/channels/set-owner"
    reply:
      channel:
        $ref: "#/channels/command-reply"
  set-status:
    action: send
    summary: Replaces its whole status.
    channel:
      $ref: "#/channels/set-status"
    reply:
      channel:
        $ref: "#/channels/command-reply"
  explain:
    action: send
    summary: Follows one object from the cluster to the stream.
    channel:
      $ref: "#/channels/explain"
    reply:
      channel:
        $ref: "#/channels/explain-reply"
  groups:
    action: send
    summary: Asks who holds and who fails which records in a workspace's groups.
    channel:
      $ref: "#/channels/groups"
    reply:
      channel:
        $ref: "#/channels/groups-reply"
  source-groups:
    action: send
    summary: "For operators: the same for all of a source's groups."
    channel:
      $ref: "#/channels/source-groups"
    reply:
      channel:
        $ref: "#/channels/groups-reply"
  topics:
    action: send
    summary: Asks which topics the workspace's source serves.
    channel:
      $ref: "#/channels/topics"
    reply:
      channel:
        $ref: "#/channels/topics-reply"
  source-topics:
    action: send
    summary: "For operators: the same, by the source's name."
    channel:
      $ref: "#/channels/source-topics"
    reply:
      channel:
        $ref: "#/channels/topics-reply"
  report:
    action: send
    summary: "For operators: a source's leader, and the state and counts of its topics."
    channel:
      $ref: "#/channels/report"
    reply:
      channel:
        $ref: "#/channels/report-reply"
  forget:
    action: send
    summary: "With the bus's own credential: removes records that are no longer served."
    channel:
      $ref: "#/channels/forget"
    reply:
      channel:
        $ref: "#/channels/forget-reply"
components:
  schemas:
    state-headers:
      $schema: http://json-schema.org/draft-07/schema#
      type: object
      properties:
        Content-Type:
          type: string
          const: application/cloudevents+json
        Contractbus-Source:
          type: string
          description: The source's name, as a token.
        Contractbus-Cluster:
          type: string
          description: The identity of the source's cluster. Opaque.
        Contractbus-Uid:
          type: string
          description: The record's UID, as a token.
        Contractbus-Digest:
          type: string
          description: The same as the message's digest.
      required:
        - Content-Type
        - Contractbus-Source
        - Contractbus-Cluster
        - Contractbus-Uid
        - Contractbus-Digest
    status-headers:
      $schema: http://json-schema.org/draft-07/schema#
      type: object
      properties:
        Contractbus-Term:
          type: string
          pattern: ^[0-9]+$
          description: The term of the leader that answers.
        Contractbus-Sequence:
          description: "If synced: the last stream sequence that it vouches for."
          type: string
          pattern: ^[0-9]+$
        Contractbus-Last:
          description: "If a filter was given: the sequence that a replay must reach."
          type: string
          pattern: ^[0-9]+$
        Contractbus-Turn:
          description: "If a turn was wanted: when to begin the replay."
          type: string
          enum:
            - now
            - later
      required:
        - Contractbus-Term
    command-headers:
      $schema: http://json-schema.org/draft-07/schema#
      type: object
      properties:
        traceparent:
          description: The writer's W3C trace context. An invalid one is ignored.
          type: string
