"""Column names: one spelling for each, and the published data sets' own."""

import re
from collections import Counter
from collections.abc import Sequence


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


KDD = _words("""
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot num_failed_logins logged_in
    num_compromised root_shell su_attempted num_root num_file_creations num_shells num_access_files num_outbound_cmds
    is_host_login is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate
    diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate dst_host_diff_srv_rate
    dst_host_same_src_port_rate dst_host_srv_diff_host_rate dst_host_serror_rate dst_host_srv_serror_rate
    dst_host_rerror_rate dst_host_srv_rerror_rate label difficulty
""")
KDD_BEYOND_PACKETS = _words("""
    wrong_fragment hot logged_in num_compromised root_shell su_attempted num_root num_file_creations num_shells
    num_access_files num_outbound_cmds is_host_login is_guest_login
""")
UNSW = _words("""
    srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service sload dload spkts dpkts swin
    dwin stcpb dtcpb smean dmean trans_depth response_body_len sjit djit stime ltime sinpkt dinpkt tcprtt synack ackdat
    is_sm_ips_ports ct_state_ttl ct_flw_http_mthd is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm ct_src_ltm
    ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm attack_cat label
""")
UNSW_BEYOND_PACKETS = ("response_body_len", "ct_state_ttl")
_ASSIGNED = _words("""
    ip icmp igmp ggp ipnip st2 tcp cbt egp igp bbn-rcc nvp pup argus emcon xnet chaos udp mux dcn hmp prm xns-idp
    trunk-1 trunk-2 leaf-1 leaf-2 rdp irtp iso-tp4 netblt mfe-nsp merit-inp sep 3pc idpr xtp ddp idpr-cmtp tp++ il ipv6
    sdrp ipv6-route ipv6-frag idrp rsvp gre mhrp bna esp ah i-nlsp swipe narp mobile tlsp skip ipv6-icmp ipv6-no
    ipv6-opts any cftp any sat-expak kryptolan rvd ippc any sat-mon visa ipcv cpnx cphb wsn pvp br-sat-mon sun-nd wb-mon
    wb-expak iso-ip vmtp secure-vmtp vines ttp nsfnet-igp dgp tcf eigrp ospf sprite-rpc larp mtp ax.25 ipip micp
    aes-sp3-d etherip encap pri-enc gmtp ifmp pnni pim aris scps qnx a/n ipcomp snp compaq-peer ipx-n-ip vrrp pgm zero
    l2tp ddx iatp stp srp uti smp sm ptp isis fire crtp crudp sccopmce iplt sps pipe sctp fc
""")
UNSW_PROTOCOLS = (*_ASSIGNED, *["unas"] * (256 - len(_ASSIGNED)), "arp", "fragments")  # by our protocol number
UNSW_SPELLINGS = {
    "smeansz": "smean",
    "dmeansz": "dmean",
    "res_bdy_len": "response_body_len",
    "sintpkt": "sinpkt",
    "dintpkt": "dinpkt",
}
CIC = _words("""
    flow_id src_ip src_port dst_ip dst_port protocol timestamp flow_duration tot_fwd_pkts tot_bwd_pkts totlen_fwd_pkts
    totlen_bwd_pkts fwd_pkt_len_max fwd_pkt_len_min fwd_pkt_len_mean fwd_pkt_len_std bwd_pkt_len_max bwd_pkt_len_min
    bwd_pkt_len_mean bwd_pkt_len_std flow_byts_s flow_pkts_s flow_iat_mean flow_iat_std flow_iat_max flow_iat_min
    fwd_iat_tot fwd_iat_mean fwd_iat_std fwd_iat_max fwd_iat_min bwd_iat_tot bwd_iat_mean bwd_iat_std bwd_iat_max
    bwd_iat_min fwd_psh_flags bwd_psh_flags fwd_urg_flags bwd_urg_flags fwd_rst_flags bwd_rst_flags fwd_header_len
    bwd_header_len fwd_pkts_s bwd_pkts_s pkt_len_min pkt_len_max pkt_len_mean pkt_len_std pkt_len_var fin_flag_cnt
    syn_flag_cnt rst_flag_cnt psh_flag_cnt ack_flag_cnt urg_flag_cnt cwr_flag_cnt ece_flag_cnt down_up_ratio
    pkt_size_avg fwd_seg_size_avg bwd_seg_size_avg fwd_byts_b_avg fwd_pkts_b_avg fwd_blk_rate_avg bwd_byts_b_avg
    bwd_pkts_b_avg bwd_blk_rate_avg subflow_fwd_pkts subflow_fwd_byts subflow_bwd_pkts subflow_bwd_byts
    init_fwd_win_byts init_bwd_win_byts fwd_act_data_pkts fwd_seg_size_min active_mean active_std active_max active_min
    idle_mean idle_std idle_max idle_min icmp_code icmp_type tot_tcp_flow_time
""")
_CIC_SYNONYMS = {
    "pkt": "packet packets pkts",
    "len": "length",
    "tot": "total",
    "tot len": "totlen",
    "fwd": "forward",
    "bwd": "backward",
    "byts": "bytes",
    "cnt": "count",
    "cwr": "cwe",
    "avg": "average",
    "var": "variance",
    "seg": "segment",
    "b": "bulk blk",
    "src": "source",
    "dst": "destination",
    "": "of",
}
_SHORT = {long: short for short, longs in _CIC_SYNONYMS.items() for long in longs.split()}


def _gist(name: str) -> str:
    """CICFlowMeter's releases shorten and reorder the same words."""
    return " ".join(sorted(" ".join(_SHORT.get(word, word) for word in name.split("_")).split()))


_CIC_BY_GIST = {_gist(name): name for name in CIC}


def cic_name(name: str) -> str:
    return _CIC_BY_GIST.get(_gist(name), name)


def bare(name: str) -> str:
    """What two spellings of one name share."""
    return name.replace("_", "")


def tidy(names: Sequence[str]) -> list[str]:
    """In snake case, and all different."""
    seen: Counter[str] = Counter()
    tidied = []
    for place, name in enumerate(names, 1):
        name = re.sub(r"[\W_]+", "_", name.lower()).strip("_") or f"unnamed_{place}"
        tidied.append(f"{name}_{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return tidied
