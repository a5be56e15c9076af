/** All that the suite knows of the cluster that it runs on. */
export interface Cluster {
  /** Put before kubectl or helm. */
  readonly enter: readonly string[];
  /** Put before a client that must reach Services. */
  readonly enterNetwork: readonly string[];
  readonly imageTag: string;
  /** The largest budget that the suite should ask of it. */
  readonly maxACU: number;
}

declare module 'vitest' {
  interface ProvidedContext {
    cluster: Cluster;
  }
}

export const SYSTEM_NAMESPACE = 'tranche-system';
export const CHART = 'charts/tranche';

/** Helm's arguments to install the chart, or to upgrade to it. */
export function installChart({ imageTag }: Cluster, chart = CHART): string[] {
  return [
    'upgrade',
    '--install',
    'tranche',
    chart,
    '--namespace',
    SYSTEM_NAMESPACE,
    '--set',
    `image.tag=${imageTag}`,
    '--wait',
  ];
}
