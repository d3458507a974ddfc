package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

type StrongRef struct {
	URI string `json:"uri,omitempty"`
	CID string `json:"cid,omitempty"`
}

type ContractEvent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ContractRef struct {
			Name string `json:"name"`
		} `json:"contractRef"`
		NSID       string `json:"nsid,omitempty"`
		Direction  string `json:"direction,omitempty"`
		Kind       string `json:"kind,omitempty"`
		Tag        string `json:"tag,omitempty"`
		Key        string `json:"key,omitempty"`
		Ciphertext string `json:"ciphertext,omitempty"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64     `json:"observedGeneration,omitempty"`
		Phase              string    `json:"phase,omitempty"`
		Message            string    `json:"message,omitempty"`
		Record             StrongRef `json:"record,omitzero"`
	} `json:"status,omitzero"`
}

// ComputeContract declares only the fields that may be published, so decoding applies the allow-list.
type ComputeContract struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		VMName      string `json:"vmName,omitempty"`
		ComputeKind string `json:"computeKind,omitempty"`
		CPUs        int64  `json:"cpus,omitempty"`
		Mem         string `json:"mem,omitempty"`
		Tunnels     []struct {
			Tag       string `json:"tag"`
			Port      int32  `json:"port"`
			Transport string `json:"transport"`
		} `json:"tunnels,omitempty"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64  `json:"observedGeneration,omitempty"`
		Phase              string `json:"phase,omitempty"`
		Contract           struct {
			Phase  string `json:"phase,omitempty"`
			Winner struct {
				DID string `json:"did"`
			} `json:"winner,omitzero"`
			Accept  StrongRef `json:"accept,omitzero"`
			Receipt StrongRef `json:"receipt,omitzero"`
		} `json:"contract,omitzero"`
	} `json:"status,omitzero"`
}

type ContractEventList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []ContractEvent `json:"items"`
}

type ComputeContractList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []ComputeContract `json:"items"`
}

func (in *ContractEvent) DeepCopyObject() runtime.Object {
	out := *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	return &out
}

func (in *ComputeContract) DeepCopyObject() runtime.Object {
	out := *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Tunnels = slices.Clone(in.Spec.Tunnels)
	return &out
}

func (in *ContractEventList) DeepCopyObject() runtime.Object {
	return &ContractEventList{in.TypeMeta, *in.ListMeta.DeepCopy(), copyItems(in.Items)}
}

func (in *ComputeContractList) DeepCopyObject() runtime.Object {
	return &ComputeContractList{in.TypeMeta, *in.ListMeta.DeepCopy(), copyItems(in.Items)}
}

func copyItems[T any, P interface {
	*T
	runtime.Object
}](items []T) []T {
	out := make([]T, len(items))
	for i := range items {
		out[i] = *P(&items[i]).DeepCopyObject().(P)
	}
	return out
}
