import { Component, type ReactNode } from "react";
import { messageOf } from "../../../api/errors.ts";
import { Notice } from "./notices.tsx";

interface Props {
  /** A view that has failed is tried again once this changes. */
  readonly place: string;
  readonly children: ReactNode;
}

/** Keeps a view that throws from blanking the page. */
export class Failsafe extends Component<Props, { problem?: string | undefined }> {
  override state: { problem?: string | undefined } = {};

  static getDerivedStateFromError(error: unknown) {
    return { problem: messageOf(error) };
  }

  override componentDidUpdate({ place }: Props): void {
    if (place !== this.props.place && this.state.problem !== undefined) this.setState({ problem: undefined });
  }

  override render() {
    if (this.state.problem === undefined) return this.props.children;
    return (
      <Notice icon="warning" title="This view has failed">
        <p>{this.state.problem}</p>
        <button type="button" onClick={() => location.reload()}>
          Reload
        </button>
      </Notice>
    );
  }
}
