package main

import "strings"

type goStruct struct{ name, doc string }

var (
	localRef  = goStruct{"LocalRef", "names an object in the same workspace."}
	strongRef = goStruct{"StrongRef", "names one version of an AT Protocol record."}
)

// structs names the object at each place: a topic, "Struct.field", or ".field" for that field of any struct.
var structs = map[string]goStruct{
	".metadata":        {"ObjectMeta", "is the metadata of a Kubernetes object."},
	".ownerReferences": {"OwnerReference", "names an object's owner."},
	".conditions":      {"Condition", "is one aspect of an object's state."},

	"events":                         {"EventRecord", "is a record of the topic events: an event, and its contract, which is nil if it does not exist."},
	"EventRecord.event":              {"ContractEvent", "is a message about a contract."},
	"ContractEvent.spec":             {"ContractEventSpec", "is what an event says."},
	"ContractEventSpec.contractRef":  localRef,
	"ContractEventSpec.recipientRef": localRef,
	"ContractEventSpec.r2Start":      localRef,
	"ContractEventSpec.inReplyTo":    strongRef,
	"ContractEvent.status":           {"ContractEventStatus", "is how far an event has come."},
	"ContractEventStatus.record":     strongRef,
	"ContractEventStatus.event":      strongRef,
	"ContractEventStatus.submit":     {"SubmitStatus", "tells of the attempts to submit an event."},

	"contracts":                      {"ContractRecord", "is a record of the topic contracts."},
	".contract":                      {"ComputeContract", "is a contract for compute. It has only the fields that the bus is set to publish."},
	"ComputeContract.spec":           {"ComputeContractSpec", "is what a contract asks for."},
	"ComputeContractSpec.tunnels":    {"Tunnel", "is a way into a contract's guest."},
	"ComputeContract.status":         {"ComputeContractStatus", "is how far a contract has come."},
	"ComputeContractStatus.contract": {"ContractProgress", "tells of the bidding for a contract."},
	"ContractProgress.winner":        {"Winner", "is the bidder that has won a contract."},
	"ContractProgress.accept":        strongRef,
	"ContractProgress.receipt":       strongRef,

	"workers":                {"WorkerRecord", "is a record of the topic workers."},
	"WorkerRecord.worker":    {"Worker", "is a ready Dynamo worker, with what it has registered."},
	"Worker.endpoints":       {"WorkerEndpoint", "is an endpoint that a worker serves."},
	"Worker.models":          {"WorkerModel", "is a model that a worker serves."},
	"Worker.eventChannels":   {"EventChannel", "is where a worker publishes Dynamo's events."},
	"Worker.eventSources":    {"EventSource", "is a publisher of Dynamo's events."},
	"EventChannel.transport": {"EventTransport", "is how to reach an event channel."},

	"engines":             {"EngineRecord", "is a record of the topic engines. Its Kind is vllm or mooncake."},
	"EngineRecord.engine": {"Engine", "is a vLLM engine, which has ZMQPort and Mooncake, or a Mooncake master, which has Pod, HTTPPort and RPCPort."},
	"Engine.mooncake":     {"MooncakeSegment", "is a vLLM engine's segment, if Resolved."},

	"cache":                          {"CacheRecord", "is a record of the topic cache. Its Kind is CacheIndex, CacheBackend or CacheTenant."},
	"CacheRecord.object":             {"CacheObject", "has the fields of all three kinds of the topic cache."},
	"CacheObject.spec":               {"CacheSpec", "is the spec of a CacheBackend or a CacheTenant."},
	"CacheSpec.engineSelector":       {"EngineSelector", "selects a CacheBackend's engines."},
	"CacheSpec.quota":                {"CacheQuota", "limits a CacheTenant."},
	"CacheObject.status":             {"CacheStatus", "is the status of any kind of the topic cache."},
	"CacheStatus.prefixes":           {"CachePrefixes", "tells of the prefixes in a CacheIndex."},
	"CachePrefixes.summary":          {"PrefixSummary", "counts prefixes."},
	"CacheStatus.replicas":           {"CacheReplica", "is one replica in a CacheIndex."},
	"CacheStatus.tenants":            {"CacheTenantUsage", "is one tenant's share of a CacheIndex."},
	"CacheStatus.indexParticipation": {"IndexParticipation", "is a CacheBackend's share of the index."},
}

// changeFields are those of every topic, which contractbus.Change has.
var changeFields = []string{"workspace", "name", "uid", "gone", "truncated", "movedTo", "unmatched"}

// integers are numbers that Kubernetes keeps whole.
var integers = []string{".generation", ".observedGeneration"}

// zeroIsAbsent lists the optional numbers and flags that need no pointer, since zero means the same as no value.
var zeroIsAbsent = []string{
	".generation", ".observedGeneration", ".attempts", ".cpus", ".release",
	".port", ".zmqPort", ".httpPort", ".rpcPort", ".transferPort",
}

// anywhere turns "Struct.field" into ".field".
func anywhere(place string) string {
	_, field, _ := strings.Cut(place, ".")
	return "." + field
}
